"""What the tests share: devices, the browser, and expected values from numpy and Python."""
