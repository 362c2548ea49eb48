"""Reading the caller's input: tables, times, periods, ids and labels."""
