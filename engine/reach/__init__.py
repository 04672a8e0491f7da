"""Getting one ordinary call to succeed for each tool."""
