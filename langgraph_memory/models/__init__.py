"""Chat models and embedders, and the masking of what is sent to them."""
