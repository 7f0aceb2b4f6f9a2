"""One module for each thing measured. bench/run lists them."""
