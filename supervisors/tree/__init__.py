"""The kernel: a call is submitted, admitted, started, perhaps stopped, and concluded. It knows no feature."""
