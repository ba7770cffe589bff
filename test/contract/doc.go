// Package contract tests the client's promises one by one, through its public
// API and against the embedded cluster, in fake time.
//
// Every test also ends with the audit of package rig, which is what checks
// that results are single and true, and that records are stored in order.
package contract
