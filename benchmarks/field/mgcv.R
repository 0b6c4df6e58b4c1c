# Rscript mgcv.R TABLE.csv: an additive model with Student-t noise, on y and on its log, of which the better is kept.
# It prints the CPU seconds of those fits, and then the size of each row's standardised residual.
suppressMessages(library(mgcv))
rows <- read.csv(commandArgs(trailingOnly = TRUE)[1], stringsAsFactors = TRUE)
inputs <- setdiff(names(rows), "y")
knots <- max(3, min(8, nrow(rows) %/% (4 * length(inputs))))

# A random effect for a factor and a spline for a number, unless it takes too few values for one.
term <- function(name) {
  values <- length(unique(rows[[name]]))
  if (is.factor(rows[[name]]) && values > 2) return(sprintf("s(%s, bs = 're')", name))
  if (!is.factor(rows[[name]]) && values > knots + 1) return(sprintf("s(%s, k = %d, bs = 'cr')", name, knots))
  name
}
terms <- vapply(inputs, term, "")
shift <- if (min(rows$y) == 0) min(rows$y[rows$y > 0]) else 0

# The score is the log likelihood in y's own units, less the effective degrees of freedom.
fit_on <- function(scale) {
  z <- if (scale == "log") log(rows$y + shift) else rows$y
  unit <- mad(z) + 0.1 * sd(z)
  model <- suppressWarnings(
    bam(reformulate(terms, "z"), data = cbind(rows, z = z / unit), family = scat, discrete = any(terms != inputs))
  )
  theta <- model$family$getTheta(TRUE)
  residuals <- (z / unit - fitted(model)) / theta[2]
  density <- dt(residuals, theta[1], log = TRUE) - log(theta[2] * unit) - (scale == "log") * z
  list(score = sum(density) - sum(model$edf), suspicion = abs(residuals))
}
try_on <- function(scale) tryCatch(fit_on(scale), error = function(error) list(score = -Inf))

invisible(try_on("identity"))  # R loads and compiles code on first use, which is not to be timed
seconds <- system.time(fits <- lapply(c("identity", if (min(rows$y) >= 0) "log"), try_on))[["user.self"]]
best <- fits[[which.max(vapply(fits, function(fit) fit$score, 0))]]
if (is.null(best$suspicion)) stop("no fit succeeded")
cat(seconds, best$suspicion)
