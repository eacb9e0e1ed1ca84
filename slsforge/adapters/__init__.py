"""Any recipe behind the interface of another library."""
