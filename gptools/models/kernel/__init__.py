"""Models on the kinship and a Gaussian kernel."""
