"""What every face shows, worked out once: labels of calls, reasons for waiting, notices and status."""
