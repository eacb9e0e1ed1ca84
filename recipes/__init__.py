"""The built-in algorithms, one TOML file each."""
