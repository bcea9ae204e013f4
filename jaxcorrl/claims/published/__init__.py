"""Results that other papers publish, each beside ours."""
