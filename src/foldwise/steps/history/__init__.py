"""Steps that read other tables: windows, lags and joins."""
