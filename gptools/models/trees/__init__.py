"""XGBoost and random forests."""
