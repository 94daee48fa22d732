"""Everything that reads, stores or checks events. It never imports scikit-learn."""
