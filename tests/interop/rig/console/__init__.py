"""What the tests of the console and of `floegate login` share."""
