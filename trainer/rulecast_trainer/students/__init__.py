"""Students: fitting a few rules that follow a teacher's scores."""
