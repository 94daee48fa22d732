"""The steps that train one model, from sampling events to the rule document and its report."""
