"""The built-in answers, one module or folder per slot."""
