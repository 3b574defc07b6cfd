"""What ophost.onnxruntime is made of."""
