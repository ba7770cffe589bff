// Package field replays situations that users of other batching clients have
// run into, against the embedded cluster and in fake time.
//
// Every test also ends with the audit of package rig, which is what checks
// that results are single and true, and that Close leaves nothing behind.
package field
