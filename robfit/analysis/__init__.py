"""What can be computed from several results together: numbers and verdicts, which `report` puts in words."""
