"""What needs Transformers, which the package does not depend on."""
