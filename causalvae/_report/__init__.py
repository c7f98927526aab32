"""The report: one HTML file that opens offline. Also the notebook display."""
