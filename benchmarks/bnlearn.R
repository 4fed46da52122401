# Usage: Rscript bnlearn.R METHOD ROWS.csv ARCS.csv REPEATS. Prints the median seconds of learning.
suppressMessages(library(bnlearn))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[2], colClasses = "factor", na.strings = character(), check.names = FALSE)
learn <- switch(arguments[1],
  rsmax2 = function() rsmax2(
    rows,
    restrict = "si.hiton.pc", restrict.args = list(test = "mi-adf", alpha = 0.01, max.sx = 3),
    maximize = "tabu", maximize.args = list(score = "bde", iss = 10)
  ),
  pc.stable = function() pc.stable(rows, test = "mi-adf", alpha = 0.01)
)
seconds <- numeric()
for (attempt in seq_len(as.integer(arguments[4]))) {
  seconds <- c(seconds, system.time(graph <- suppressWarnings(learn()))[["elapsed"]])
}
write.csv(arcs(graph), arguments[3], row.names = FALSE)
cat(median(seconds))
