# worker.py's counterpart for mgcv and robustbase, with the same arguments and files. It ignores LIMIT.
arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[1]
inputs <- paste0("x", seq_len(as.integer(arguments[2])))
suppressMessages(library(if (method == "lmrob") "robustbase" else "mgcv", character.only = TRUE))

read_table <- function(path, names) {
  values <- readBin(path, "double", file.size(path) / 8)
  as.data.frame(matrix(values, ncol = length(names), byrow = TRUE, dimnames = list(NULL, names)))
}

# One input gets 40 basis functions. Several get up to 10 each, or a slope where they take under four values.
additive <- function(table) {
  if (length(inputs) == 1) return(y ~ s(x1, k = 40))
  k <- sapply(table[inputs], function(x) min(10, length(unique(x))))
  reformulate(ifelse(k < 4, inputs, sprintf("s(%s, k = %d)", inputs, as.integer(k))), "y")
}

fit <- switch(method,
  gam = function(table) gam(additive(table), family = scat(), data = table, method = "REML"),
  bam = function(table) bam(additive(table), family = scat(), data = table, discrete = TRUE, nthreads = 1),
  lmrob = function(table) lmrob(y ~ ., data = table, setting = "KS2014")
)

peak <- function() {
  if (!file.exists("/proc/self/status")) return(NaN)
  as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
}

set.seed(0)
tiny <- as.data.frame(matrix(runif(100 * length(inputs)), 100, dimnames = list(NULL, inputs)))
tiny$y <- sin(5 * tiny$x1) + 0.1 * rt(100, 4)
invisible(fit(tiny))

for (stem in arguments[-(1:3)]) {
  table <- read_table(paste0(stem, ".train"), c(inputs, "y"))
  seconds <- system.time(model <- fit(table))[["elapsed"]]
  costs <- c(seconds, peak())
  curve <- as.numeric(predict(model, read_table(paste0(stem, ".test"), inputs)))
  writeBin(c(costs, curve), paste0(stem, ".answer"))
}
