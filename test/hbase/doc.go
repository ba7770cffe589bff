// Package hbase tests the client against real HBase clusters. The tests need the build tag "clusters".
package hbase
