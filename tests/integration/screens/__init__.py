"""Every page and dialog that a person can see, and the checks and pictures that are made of them."""
