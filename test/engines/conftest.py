"""With this file here, pytest puts `harness` and `stored` on the path of these tests alone."""
