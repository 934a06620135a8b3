"""Results, findings and reports."""
