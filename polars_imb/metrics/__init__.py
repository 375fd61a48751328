"""The expression functions, which `polars_imb` exports."""
