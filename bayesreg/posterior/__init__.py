"""The full posterior: the PyMC model, the sampler and its diagnostics. Nothing else imports PyMC or ArviZ."""
