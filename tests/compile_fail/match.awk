# Reads misuse.cpp and then the compiler's output. An error inside a header belongs to the line that caused the
# instantiation, which g++ names before the error and clang++ after it.

function line_of(text) {
  sub(/^.*misuse\.cpp:/, "", text)
  return text + 0
}

function blame(line, text) {
  errors[line] = errors[line] "\n    " text
}

NR == FNR {
  if (sub(/^ *\/\/ error: /, "")) expected[FNR + 1] = $0
  next
}

/misuse\.cpp:[0-9:]+ +required from here/ { cause = line_of($0) }

/misuse\.cpp:[0-9:]+ note: .*requested here/ {
  cause = line_of($0)
  if (unclaimed != "") blame(cause, unclaimed)
  unclaimed = ""
  clang = 1
}

/(: |^)(fatal )?error: / {
  if ($0 ~ /misuse\.cpp:[0-9:]+ /) blame(line_of($0), $0)
  else if (cause && !clang) blame(cause, $0)
  else unclaimed = unclaimed $0
}

END {
  if (unclaimed != "") blame(0, unclaimed)
  for (line in errors) {
    if (line in expected) continue
    print "misuse.cpp:" line ": should compile, but got:" errors[line]
    failed = 1
  }
  for (line in expected) {
    ++checked
    if (errors[line] ~ expected[line]) continue
    print "misuse.cpp:" line ": expected an error like '" expected[line] "', got:" errors[line]
    failed = 1
  }
  if (failed || !checked) exit 1
  print checked " kinds of misuse do not compile"
}
