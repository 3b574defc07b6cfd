"""What ophost.tensorflow is made of."""
