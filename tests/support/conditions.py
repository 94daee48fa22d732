"""Writing a rule's conditions briefly."""


def condition(field, operator, value=None, **more):
    written = {"field": field, "operator": operator} | more
    return written if value is None else written | {"value": value}
