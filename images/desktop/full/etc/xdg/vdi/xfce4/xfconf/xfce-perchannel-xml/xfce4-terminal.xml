<?xml version="1.0" encoding="UTF-8"?>
<channel name="xfce4-terminal" version="1.0">
  <property name="font-use-system" type="bool" value="true"/>
  <property name="color-foreground" type="string" value="#e6e9ef"/>
  <property name="color-background" type="string" value="#1c2333"/>
  <property name="color-palette" type="string" value="#1c2333;#ef7b85;#8fd19e;#f0c987;#82aaff;#c9a0f0;#7fd4de;#d0d5e0;#626c85;#ff9aa2;#a9e5b6;#ffdca3;#a3c0ff;#ddbdff;#a0e8f0;#ffffff"/>
</channel>
