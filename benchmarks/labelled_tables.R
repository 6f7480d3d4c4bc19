# Writes labelled tables from R's data packages, as CSV, into the folder that is named.
# Each entry is a package, a data set, its class, and any columns to leave out.
tables <- list(
  iris = c("datasets", "iris", "Species"),
  diabetes = c("mclust", "diabetes", "class"),
  thyroid = c("mclust", "thyroid", "Diagnosis"),
  vehicle = c("mlbench", "Vehicle", "Class"),
  ionosphere = c("mlbench", "Ionosphere", "Class"),
  fish = c("rrcov", "fish", "Species"),
  hemophilia = c("rrcov", "hemophilia", "gr"),
  biopsy = c("MASS", "biopsy", "class"),
  # Those below were held back while the defaults were chosen.
  salmon = c("rrcov", "salmon", "Origin", "Gender"),
  pottery = c("rrcov", "pottery", "origin"),
  olitos = c("rrcov", "olitos", "grp"),
  diabetes5 = c("rrcov", "diabetes", "group"),
  cats = c("MASS", "cats", "Sex"),
  pima = c("MASS", "Pima.te", "type"),
  vowel = c("mlbench", "Vowel", "Class"),
  sonar = c("mlbench", "Sonar", "Class"),
  urine = c("boot", "urine", "r"),
  plants = c("rrcov", "OsloTransect", "X.MAT", "X.ID", "XCOO", "YCOO", "XCOO_km", "YCOO_km",
           "X.WEIGHT", "ALT")
)
for (name in names(tables)) {
  entry <- tables[[name]]
  rows <- get(data(list = entry[2], package = entry[1]))
  cells <- rows[sapply(rows, is.numeric) & !names(rows) %in% entry[-(1:2)]]
  write.csv(na.omit(cbind(cells, label = rows[[entry[3]]])),
            file.path(commandArgs(TRUE)[1], paste0(name, ".csv")), row.names = FALSE)
}
