package driver

// PrefixField is the name of the field that makes a get find every row whose key begins with
// the columns that it gives. The typed layer sets it too, and cannot import a driver.
const PrefixField = ":prefix"
