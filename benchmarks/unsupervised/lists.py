"""Real tables with no target: those on which the methods were developed, and those that the manual reports."""

from benchmarks import tables

MATRICES = (
    ", ".join(tables.MATRICES) + ", "
    "AER/Affairs, MASS/Cars93, ggplot2/diamonds, wooldridge/crime1, openintro/email, AER/DoctorVisits, "
    "datasets/USJudgeRatings, ggplot2/midwest PID, modeldata/credit_data, Ecdat/Computers, carData/UN98, "
    "AER/RecreationDemand",
    "wooldridge/bwght, wooldridge/meap93, AER/Guns, Ecdat/Crime county, Stat2Data/RailsTrails HouseNum, "
    "wooldridge/charity, openintro/fastfood, modeldata/mlc_churn, carData/States, AER/Medicaid1986, Ecdat/Doctor, "
    "openintro/mammals, wooldridge/k401k",
)
SIGNALS = (
    ", ".join(tables.SIGNALS) + ", "
    "ggplot2/midwest PID, datasets/USJudgeRatings, wooldridge/mlb1, modeldata/ames, psych/sat.act, "
    "modeldata/mlc_churn",
    "modeldata/ad_data, Ecdat/Crime county, AER/Fatalities, wooldridge/nbasal, modeldata/attrition, "
    "wooldridge/discrim, Stat2Data/RailsTrails HouseNum, openintro/fastfood",
)
