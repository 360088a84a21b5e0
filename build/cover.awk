# Prints the statement coverage of each package, and the total, from a merged Go coverage profile.
# Each line after the header is "FILE:RANGE STATEMENT_COUNT HIT_COUNT". The variable module is the module path.

function format_row(name, covered_count, statement_count) {
	return sprintf("%-40s %5.1f%% %6d of %d statements", name, 100 * covered_count / statement_count, covered_count, statement_count)
}

NR > 1 && $2 > 0 {
	package = "." substr($1, length(module) + 1)
	sub(/\/[^\/]*$/, "", package)
	statements[package] += $2
	total_statements += $2
	if ($3 > 0) {
		covered[package] += $2
		total_covered += $2
	}
}

END {
	for (package in statements) {
		print format_row(package, covered[package], statements[package]) | "sort"
	}
	close("sort")
	print format_row("total", total_covered, total_statements)
}
