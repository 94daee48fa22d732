"""From events to incidents: counting steps, sharing their totals, and judging them."""
