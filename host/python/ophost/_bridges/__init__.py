"""What ophost.torch and ophost.tensorflow are made of."""
