"""Facts, claims, and the sources behind them."""
