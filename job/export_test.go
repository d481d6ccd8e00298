package job

var LoadText = load
