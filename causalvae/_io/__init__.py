"""The saved format, exports, drawings and the report."""
