# Reads lcov's format, prints the figures, and fails if they fall short. `root` is the checkout.

BEGIN {
    FS = "[:,]"
    LINES_PERCENT_MIN = 90
    split("policy/decide.c policy/address_class.c secrets/inject.c", names, " ")
    for (i in names)
        every_branch[names[i]] = 0
}

function share(part, whole) {
    return sprintf("%5.1f%%  %5d of %5d", whole ? 100 * part / whole : 0, part, whole)
}

function fall_short(text) {
    faults = faults "  " text "\n"
}

/^SF:/ { file = substr($0, length("SF:" root "/") + 1) }
/^DA:/ { lines[file]++; lines_run[file] += $3 > 0 }
/^BRDA:/ {
    taken = $5 != "-" && $5 > 0
    all_branches++
    all_taken += taken
    if (file in every_branch) {
        every_branch[file]++
        branches_taken[file] += taken
        if (!taken)
            fall_short(file ":" $2 ": a condition is never " ($4 % 2 ? "false" : "true"))
    }
}

END {
    print "The least covered files, by lines:"
    fflush()
    least = "sort -n | head -n 10"
    for (file in lines) {
        all_lines += lines[file]
        all_run += lines_run[file]
        if (file ~ /\.c$/)
            print "  " share(lines_run[file], lines[file]) "  " file | least
    }
    close(least)

    print "In all:"
    print "  " share(all_run, all_lines) "  lines"
    print "  " share(all_taken, all_branches) "  branches"
    for (file in every_branch) {
        print "  " share(branches_taken[file], every_branch[file]) "  branches of " file
        if (!every_branch[file])
            fall_short(file " was not measured")
    }
    if (100 * all_run < LINES_PERCENT_MIN * all_lines)
        fall_short("fewer than " LINES_PERCENT_MIN "% of the lines ran")
    if (faults)
        printf "Coverage falls short:\n%s", faults
    exit faults != ""
}
