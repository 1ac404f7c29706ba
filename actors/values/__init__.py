"""How values are copied, frozen, checked, described and compared."""
