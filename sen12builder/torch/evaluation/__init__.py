"""`evaluate`: scores methods on a split's fixed samples."""
