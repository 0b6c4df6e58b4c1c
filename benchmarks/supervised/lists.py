"""Real tables with a target: those on which the methods were developed, and those that the manual reports."""

from benchmarks import tables

REGRESSION = (
    ", ".join(tables.REGRESSION) + ", "
    "AER/CPS1985 wage, MASS/Cars93 Price Min.Price Max.Price, datasets/swiss Fertility, carData/Salaries salary, "
    "wooldridge/hprice2 lprice price, AER/PSID1976 hours wage repwage, AER/Affairs affairs, MASS/birthwt bwt low, "
    "openintro/babies bwt case, ggplot2/diamonds price, ggplot2/mpg hwy, wooldridge/wage2 wage lwage, Ecdat/Computers"
    " price, datasets/LifeCycleSavings sr",
    "modeldata/Sacramento price, wooldridge/bwght bwght bwghtlbs lbwght, wooldridge/meap93 math10, wooldridge/ceosal2"
    " lsalary salary, AER/Guns violent, AER/TeachingRatings eval, Stat2Data/BaseballTimes Time, openintro/gifted "
    "score, Ecdat/Mroz wagew hoursw hearnw, wooldridge/charity gift respond, Stat2Data/RailsTrails Price2014 Adj1998 "
    "Adj2007 Adj2011 HouseNum, robustbase/NOxEmissions LNOx, carData/States SATV",
)
CLASSES = (
    ", ".join(tables.CLASSES) + ", "
    "MASS/Cars93 Origin, ggplot2/mpg drv, dslabs/olive region, MASS/cats Sex, modeldata/hpc_data class, ISLR/Default "
    "default, MASS/synth.tr yc, carData/Prestige type census, openintro/email spam, modeldata/wa_churn churn, "
    "modeldata/credit_data Status",
    "Stat2Data/BlueJays KnownSex Sex, datasets/mtcars cyl, modeldata/two_class_dat Class, modeldata/Sacramento type, "
    "AER/SwissLabor participation, HSAUR/skulls epoch, openintro/hsb2 prog id, modeldata/ad_data Class, ISLR/Wage "
    "jobclass, dslabs/gapminder continent, boot/urine r, carData/Mroz lfp",
)
