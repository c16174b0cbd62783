"""The public API: models, names and labels, and the CRDs generated from them."""
