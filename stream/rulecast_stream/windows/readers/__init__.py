"""Reading the dimensions that take more than one field or one step."""
