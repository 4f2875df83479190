"""Arrays in, arrays out: filters, resampling, registration and colours."""
