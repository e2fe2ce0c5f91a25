"""What every other part shares. The modules at this level are the values, parameters, columns and samples."""
