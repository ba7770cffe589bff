package cluster

// Classpath returns the jars of the broker and the Java client, for a program of one's own.
func (k *Kafka) Classpath() string { return k.classpath }
