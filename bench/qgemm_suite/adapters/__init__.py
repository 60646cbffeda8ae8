"""One module for each library. Each function turns `Operands` into a `Kernel`."""
